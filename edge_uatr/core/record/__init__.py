"""The record of the sound: for each minute of the clock, what became of its seconds and how loud they were."""
