"""Time means, the budget, alarms and global means of the exchanged fields."""
