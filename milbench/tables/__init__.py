"""A delimited file or a workbook as a DataFrame. Nothing here knows of bags."""
