"""What keeps one namespace from taking the operator's time or memory from the others."""
