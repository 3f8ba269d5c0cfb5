"""A dispatch's life: it is claimed, it is settled, and its verdict routes the task on."""
