"""Reading the fleet's history, for its pages, exports, metrics and alerts."""
