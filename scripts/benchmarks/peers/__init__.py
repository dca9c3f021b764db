"""What a user would write in place of each application: a function, and a script that reads and writes files.

A module imports only what its script needs, and relaxmpi only where it says so.
"""
