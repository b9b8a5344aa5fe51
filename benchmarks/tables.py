"""Markdown tables."""


def markdown(table):
    def cell(value):
        if isinstance(value, str):
            return value
        return (
            ""
            if value != value
            else f"{value:,.0f}"
            if abs(value) >= 100 or isinstance(value, int)
            else f"{value:#.3g}"
        )

    rows = [[table.index.name or "", *table.columns], ["---"] * (1 + len(table.columns))]
    rows += [list(map(cell, row)) for row in table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
