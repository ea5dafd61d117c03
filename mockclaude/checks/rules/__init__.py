"""The API's rules, one family a file. `checks/table.py` lists them."""
