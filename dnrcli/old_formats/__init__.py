"""Reading what earlier releases stored. No other package knows old formats.

There is one module for each kind of stored thing, such as datasets or tokenizers.
Format 1 was written by dnr 0.1, and format 2 by dnr 0.2. Each function takes what was read from disk, and gives it in
today's form.
"""
