"""Moving a base branch to a tested merge of a task's work. `procedure.py` has the steps."""
