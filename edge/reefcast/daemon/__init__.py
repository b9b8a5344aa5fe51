"""The loop that joins the stages."""
