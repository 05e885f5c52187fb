"""Who may call the service, and for what: keys, their rules, and the gate that applies them."""
