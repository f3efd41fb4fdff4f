"""The formats in which verdicts are written. A new one is a `Writer` in a file, and a line in `FORMATS`."""

from fedids.detection.formats.csv import CsvWriter
from fedids.detection.formats.eve import EveWriter
from fedids.detection.formats.table import table_writer

FORMATS = {"table": table_writer, "csv": CsvWriter, "eve": EveWriter}
