"""The fleet is the shore service. It keeps the nodes' history, serves the operator's pages and commands the nodes."""
