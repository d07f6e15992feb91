"""Mutation: which broken chains a suite would not notice. Private: use --advisors-mutate."""
