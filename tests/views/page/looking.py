"""What is on the page."""


def cells(page, table, part="tbody"):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{table} {part} tr").evaluate_all(script)


def listed(page):
    return page.locator("#groups tbody a")


def column(page, table, title, part="tbody"):
    place = cells(page, table, "thead")[0].index(title)
    return [row[place] for row in cells(page, table, part)]


def visit(page, url):
    """Returns once the first answer is on the page."""
    page.goto(url)
    page.locator("#footer a").first.wait_for()
