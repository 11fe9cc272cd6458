"""The passages in the history, with their pictures and verdicts.

The table also has rows that count as no ship: sounds that turned out to be the site's own, and ships that an import
had already counted. They stay so that a late message of theirs is known as a duplicate. No other module sees them,
unless a function here says so.
"""
