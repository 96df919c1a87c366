"""Reading and writing what users bring: tables, times, text, pages and category paths."""
