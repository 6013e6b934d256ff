"""`pick`: calls the user's function or command until the experiment may stop."""
