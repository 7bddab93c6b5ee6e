"""Files in and out: CSV, JSON, Parquet and workbooks."""
