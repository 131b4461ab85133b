"""What happens to a request and a process: attempts, answers, children, waits, alarms and endings."""
