/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/evidence/report_page.h"

#include "admin/evidence/report_sections.h"
#include "common/heap_text.h"
#include "common/markup.h"

#include <unistd.h>

/* Each grade has a sign and a word as well as a colour, for printers that have none. */
static const char style[] =
    ":root{color-scheme:light;--ink:#1c2128;--soft:#525c66;--rule:#d0d6dd}"
    "*{print-color-adjust:exact;-webkit-print-color-adjust:exact}"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:#fff;max-width:52rem;"
    "margin:0 auto;padding:1.5rem 1rem 3rem;overflow-wrap:anywhere}"
    "h1{font-size:1.6rem;line-height:1.2;margin:0 0 .3rem}"
    "h2{font-size:1.2rem;margin:2rem 0 .3rem;break-after:avoid}"
    "h3{font-size:.95rem;margin:1rem 0 .2rem;break-after:avoid}"
    "p{margin:.4rem 0}a{color:inherit}.soft{color:var(--soft);font-size:.9em}"
    "h2+.soft{break-after:avoid}code{font-size:.9em}"
    ".good{--hue:#17692f;--tint:#e6f4ea}.remark{--hue:#7d5200;--tint:#fff4d6}"
    ".bad{--hue:#b3141d;--tint:#fde8e8}"
    ".verdict{background:var(--tint);border-left:6px solid var(--hue);padding:.6rem 1rem;"
    "margin:1rem 0}.verdict strong{font-size:1.5rem;color:var(--hue)}"
    ".grade{color:var(--hue);font-weight:700;white-space:nowrap}"
    "table{border-collapse:collapse;width:100%;margin:.5rem 0;font-size:.9em}"
    "th,td{padding:.3rem .8rem .3rem 0;border-bottom:1px solid var(--rule);text-align:left;"
    "vertical-align:top;overflow-wrap:break-word}td:last-child,.wide{overflow-wrap:anywhere}"
    "p,tr,figure{break-inside:avoid}.when{white-space:nowrap}tr.bad{color:var(--hue)}"
    ".summary{font-size:1em}.summary th{width:32%;font-weight:600}"
    ".summary a{text-decoration:none}.summary th,.summary td{padding-block:.5rem}"
    "figure{margin:.8rem 0}figcaption{font-weight:600;font-size:.9em}"
    "figure svg{display:block;width:100%;height:26px;margin-top:.2rem}"
    ".ends{display:flex;justify-content:space-between;margin:0}"
    "rect.none{fill:#c4cad1}rect.good{fill:#4aa564}rect.bad{fill:#a30f18}"
    "@media screen and (max-width:36rem){.when{white-space:normal}"
    ".summary :is(tr,th,td){display:block;width:auto}.summary :is(th,td){border:0;padding:0}"
    ".summary tr{border-bottom:1px solid var(--rule);padding:.5rem 0}}"
    "@page{margin:18mm}"
    "@media print{body{font-size:10pt;padding:0;max-width:none}main{break-before:page}}";

static const struct {
    const char *name, *sign, *word;
} grades[] = {
    [GRADE_GOOD] = {"good", "&#10003;", "Good"},
    [GRADE_REMARK] = {"remark", "&#9650;", "Remark"},
    [GRADE_BAD] = {"bad", "&#10007;", "Problem"},
};

static void write_heading(FILE *out, const struct dossier *dossier, const char *title)
{
    const uint64_t last_day = dossier->first_day + dossier->days - 1;
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    markup_element(out, "h1", title);
    markup_printf(out, "p", "%s to %s (%s)%s", plain_date(dossier->first_day * DAY_MS).text,
                  plain_date(last_day * DAY_MS).text, plain_count(dossier->days, "day").text,
                  dossier->began_ms / DAY_MS == dossier->first_day
                      ? ". The protection was set up on the first of these days."
                      : "");
    markup_printf(out, "p class=\"soft\"",
                  "Made on %s by Redoubt " PACKAGE_VERSION " on the machine %s, from %s. \"Now\" "
                  "means that moment. All times are UTC.",
                  plain_time(dossier->now_ms).text, host,
                  member_flag(dossier->status, "replica")
                      ? "a replica and the log that it has received"
                      : "the volume and its log");
}

static void write_verdict(FILE *out, const struct answers *answers)
{
    static const char *const leads[] = {
        [GRADE_GOOD] = ("The data has locked copies and a second copy elsewhere, from which files "
                        "were restored as a test."),
        [GRADE_REMARK] = "The protection is in place now. See the remarks on: ",
        [GRADE_BAD] = "The protection is incomplete or unproven now. See: ",
    };
    const char *separator = "";
    fprintf(out, "<div class=\"verdict %s\"><strong>%s %s</strong><p>%s",
            grades[answers->grade].name, grades[answers->grade].sign, answers->verdict,
            leads[answers->grade]);
    for (enum topic topic = 0; answers->grade != GRADE_GOOD && topic < TOPIC_COUNT; topic++) {
        if (answers->to[topic].grade != answers->grade)
            continue;
        fprintf(out, "%s<a href=\"#part-%d\">%s</a>", separator, topic, answers->to[topic].title);
        separator = ", ";
    }
    fprintf(out, "%s</p></div>\n", *separator ? "." : "");
}

static void write_summary(FILE *out, const struct answers *answers)
{
    fputs("<table class=\"summary\">", out);
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        const struct answer *answer = &answers->to[topic];
        fprintf(out,
                "<tr><th scope=\"row\"><a href=\"#part-%d\">%s</a></th>"
                "<td class=\"grade %s\">%s %s</td>",
                topic, answer->question, grades[answer->grade].name, grades[answer->grade].sign,
                grades[answer->grade].word);
        markup_element(out, "td", answer->text);
        fputs("</tr>\n", out);
    }
    fputs("</table>\n", out);
}

void report_page_write(FILE *out, const struct dossier *dossier, const struct answers *answers)
{
    AUTO_FREE char *title =
        text_format("Data protection report: %s", member_text(dossier->status, "name"));
    markup_head(out, title);
    fprintf(out, REPORT_MARK "\n<style>%s</style></head>\n<body>", style);
    write_heading(out, dossier, title);
    write_verdict(out, answers);
    write_summary(out, answers);
    fputs("<main>", out);
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        fprintf(out, "<section id=\"part-%d\"><h2>%s</h2>", topic, answers->to[topic].title);
        report_section_write(out, dossier, topic);
        fputs("</section>\n", out);
    }
    fputs("</main></body></html>\n", out);
}
