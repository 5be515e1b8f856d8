"""The one judge: named rules over findings and a policy."""
