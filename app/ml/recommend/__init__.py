"""What the two recommenders share: fitting vectors to ratings, and ranking by them."""
