"""The general model and the recipes, installed as package data."""
