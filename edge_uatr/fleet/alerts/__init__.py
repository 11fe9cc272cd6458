"""Finding what the operator should be alerted to, and sending the alerts."""
