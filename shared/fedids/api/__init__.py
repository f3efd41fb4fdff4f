"""The classes and functions behind `import fedids`. docs/reference/api.md is their manual."""
