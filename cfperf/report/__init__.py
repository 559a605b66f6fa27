"""Tables and plots that compare methods. They are independent of the problem domain."""
