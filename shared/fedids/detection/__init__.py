"""Running a detector on flows: verdicts, and the formats in which they are written."""
