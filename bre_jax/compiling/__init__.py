"""Less waiting for XLA: programs compiled side by side, cheaply, or by an earlier command."""
