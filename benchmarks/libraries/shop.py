"""The instructions and tools that every subject has."""

INSTRUCTIONS = "You help the customers of a shop."


def order_status(order: str) -> str:
    """Says where an order is."""
    return f"Order {order[:40].partition(' ')[0]} has shipped."


def opening_hours(day: str) -> str:
    """Says when the shop is open."""
    return "From nine to five."
