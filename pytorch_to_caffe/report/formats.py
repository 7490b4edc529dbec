"""The forms that a report can take, and the file endings that stand for them."""

FORMATS = ("table", "csv", "json", "html")
FORMAT_OF = {".txt": "table", ".csv": "csv", ".json": "json", ".html": "html", ".htm": "html"}
