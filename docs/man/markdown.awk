# SPDX-License-Identifier: BSD-3-Clause
# Turns a page of docs/ into sections of a man page. It knows only the Markdown that those pages
# use. Tables become tagged paragraphs, which suit a terminal and which general converters lack.

function replace_all(text, old, new,    at, result) {
    while ((at = index(text, old)) > 0) {
        result = result substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return result text
}

function literal(text) {
    text = replace_all(text, "\\", "\\e")
    text = replace_all(text, "-", "\\-")
    return replace_all(text, "'", "\\(aq")
}

# A link keeps its text, and names the page that it leads to.
function without_links(text,    link, label, page, result) {
    while (match(text, /\[[^][]*\]\([^)]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        result = result substr(text, 1, RSTART - 1)
        text = substr(text, RSTART + RLENGTH)
        label = substr(link, 1, index(link, "](") - 1)
        page = substr(link, length(label) + 3)
        sub(/#.*/, "", page)
        result = result label (page == "" || page == label ? "" : " (" page ")")
    }
    return result text
}

# Code and strong text are bold. Either may go on into the next line.
function prose(text,    result) {
    text = literal(without_links(text))
    while (match(text, /`|\*\*/)) {
        if (RLENGTH == 1)
            in_span = !in_span
        else
            strong = !strong
        result = result substr(text, 1, RSTART - 1) (in_span || strong ? "\\fB" : "\\fR")
        text = substr(text, RSTART + RLENGTH)
    }
    return "\\&" result text
}

function enter(kind) {
    if (block == "code" && kind != "code")
        print ".EE\n.RE"
    if (kind == "code" && block != "code")
        print ".PP\n.RS 4\n.EX"
    if (kind == "text" && block != "text" && block != "heading")
        print ".PP"
    block = kind
    if (kind != "gap")
        last_kind = kind
}

function split_row(row, cells,    count, i) {
    count = split(replace_all(row, "\\|", SUBSEP), cells, / *\| */)
    for (i = 1; i <= count; i++)
        cells[i] = replace_all(cells[i], SUBSEP, "|")
    return count - 1
}

# Without their frames, two tables in a row would run together.
function table_head(row) {
    split_row(row, heads)
    if (last_kind == "table")
        print ".PP\n" prose(heads[2] " and " tolower(heads[3]) ":")
    enter("table")
}

# The first cell is the tag, or the first two if they are a section and a key of an INI file.
function table_row(row,    cells, last, i) {
    last = split_row(row, cells)
    if (cells[2] != "")
        tag = cells[2]
    i = heads[2] == "Section" && heads[3] == "Key" ? 4 : 3
    print ".TP\n" prose(i == 4 ? "[" tag "] " cells[3] : tag)
    for (; i <= last; i++) {
        if (cells[i] != "")
            print prose((last == 3 || heads[i] == "Meaning" ? "" : heads[i] ": ") cells[i]) "\n.br"
    }
}

END { enter("") }

/^```/ { fenced = !fenced; enter(fenced ? "code" : "gap"); next }
fenced { print "\\&" literal($0); next }
/^$/ { if (block != "heading") enter("gap"); next }
/^# / { enter("heading"); print ".SH DESCRIPTION"; next }
/^## / { enter("heading"); print ".SH " literal(toupper(substr($0, 4))); next }
/^### / { enter("heading"); print ".SS " literal(substr($0, 5)); next }
/^\|[-:| ]*$/ { next }
/^\|/ && block != "table" { table_head($0); next }
/^\|/ { table_row($0); next }
/^- / { enter("item"); print ".IP \\(bu 2\n" prose(substr($0, 3)); next }
/^[0-9]+\. / { enter("item"); print ".IP " $1 " 4\n" prose(substr($0, length($1) + 2)); next }
block == "item" { sub(/^ +/, ""); print prose($0); next }
/^    / { enter("code"); print "\\&" literal(substr($0, 5)); next }
{ enter("text"); print prose($0) }
