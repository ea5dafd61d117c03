"""The rules, one topic a file. `checks/table.py` says how they are applied, and how to add one."""
