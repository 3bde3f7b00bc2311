"""Users' tables of numbers with named columns, as spreadsheets and instruments save them."""

from pinncat.tables.reader import Table, describe_table, read_table

__all__ = ["Table", "describe_table", "read_table"]
