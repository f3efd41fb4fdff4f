"""What a run found, for people: a sentence, tables, charts and one self-contained page."""
