"""Reading what earlier releases stored. No other package knows old formats.

There is one file for each kind of thing.
Format 1 was written by dnr 0.1, and format 2 by dnr 0.2. Each function takes what was read from disk, and gives it in
today's form.
"""
