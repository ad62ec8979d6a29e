"""The paper's class-incremental protocol, through the product's own code. docs/paper.md has the results."""
