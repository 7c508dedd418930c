"""The `reverie` command. Heavy modules are imported by the commands that use them."""
