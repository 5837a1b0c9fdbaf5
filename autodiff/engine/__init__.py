"""Arrays and operators, and the three things a call can become: a result, a tape entry or a graph node."""
