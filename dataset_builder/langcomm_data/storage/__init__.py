"""The Parquet format of datasets: metadata, keys, text columns and atomic writes."""
