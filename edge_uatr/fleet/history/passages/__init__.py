"""The passages in the history, with their pictures and verdicts.

The table also has rows that count as no ship: sounds that turned out to be the site's own, and ships that an import
had already counted. These rows stay so that a late message of such a passage is recognised as a duplicate. The
functions here leave these rows out, unless a function's docstring says otherwise.
"""
