// SPDX-License-Identifier: BSD-3-Clause
// The frame of the page: tabs, the choice of a volume, and keeping all of it up to date.
import { alarmView } from "./alarm.js";
import { Content, fill, html, icon, quoted, update } from "./elements.js";
import { filesView } from "./files.js";
import { tellFollowers } from "./following.js";
import { jobBanner } from "./job.js";
import { spinner, trouble } from "./loading.js";
import { logView } from "./log.js";
import { OpenVolume, Volume, alarmOf, isOpen, survey } from "./machine.js";
import { overview } from "./overview.js";
import { SECOND } from "./phrases.js";
import { View, addressOf, here, link } from "./places.js";
import { obstacle, standingBanner, standingOf } from "./standing.js";
import { timelineView } from "./timeline.js";

const TABS: Record<View, string> = { overview: "Overview", timeline: "Timeline", files: "Files", alarm: "Alarm", log: "Log" };
const VIEWS: Record<string, (volume: OpenVolume, details: URLSearchParams) => Content> = {
    timeline: timelineView, files: filesView, alarm: alarmView, log: logView,
};

const navigation = html("div", { class: "toolbar spread" });
const jobs = html("div", { class: "stack", id: "jobs", tabindex: -1 });
const spoken = html("p", { class: "unseen", role: "status" }); // each job's headline, without its every step
const spokenStanding = html("p", { class: "unseen", role: "status", id: "standing" });
const page = html("div", { class: "stack", id: "page", tabindex: -1 }, spinner("Looking at this machine’s volumes…"));

let volumes: Volume[] | null = null;
let drawnFor = ""; // a view is drawn anew only when this changes, so that nobody loses their place
let timer = 0, round = 0;

function drawNavigation(all: Volume[], view: View, chosen: Volume | undefined): void {
    const tab = (address: string, current: boolean, ...content: Content[]) => {
        const element = link(address, content);
        if (current)
            element.setAttribute("aria-current", "page");
        return element;
    };
    update(navigation, chosen && [
        html("nav", { class: "tabs", "aria-label": "Views" }, (Object.keys(TABS) as View[]).map(name =>
            tab(addressOf(name, chosen.name), name === view, TABS[name],
                name === "alarm" && alarmOf(chosen) && [icon("danger"), html("span", { class: "unseen" }, " (going off)")]))),
        all.length > 1 && view !== "overview" && html("nav", { class: "tabs", "aria-label": "Volumes" }, all.map(volume =>
            tab(addressOf(view, volume.name), volume === chosen, quoted(volume.name)))),
    ]);
}

function drawView(volume: Volume, view: string, details: URLSearchParams): void {
    const blocked = view === "log" && isOpen(volume) ? null : obstacle(volume);
    const state = JSON.stringify([volume.name, view, blocked?.headline, alarmOf(volume)?.time, !volume.status?.snapshots]);
    if (state === drawnFor) {
        if (isOpen(volume))
            tellFollowers(volume);
        return;
    }
    drawnFor = state;
    if (page.contains(document.activeElement))
        page.focus({ preventScroll: true });
    fill(page, blocked ? standingBanner(blocked) : isOpen(volume) && VIEWS[view]?.(volume, details));
}

function draw(): void {
    if (!volumes)
        return;
    const { view, details } = here();
    const known = Object.keys(VIEWS).includes(view);
    const chosen = volumes.find(({ name }) => name === details.get("volume")) ?? volumes.find(alarmOf) ?? volumes[0];
    drawNavigation(volumes, known ? view as View : "overview", chosen);
    update(jobs, volumes.filter(isOpen).map(jobBanner));
    update(spoken, Array.from(jobs.querySelectorAll(".headline"), headline => headline.textContent));
    update(spokenStanding, volumes.map(volume => `${volume.name}: ${standingOf(volume).headline} `));
    if (known && chosen) {
        drawView(chosen, view, details);
    } else {
        drawnFor = "";
        update(page, overview(volumes));
    }
}

/** Puts a mark beside the console's name in Cockpit's menu. */
function tellShell(all: Volume[]): void {
    const worst = all.map(standingOf).find(({ tone }) => tone === "danger");
    cockpit.transport.control("notify", { page_status: worst ? { type: "error", title: worst.headline } : null });
}

async function refresh(): Promise<void> {
    const mine = ++round;
    clearTimeout(timer);
    try {
        const found = await survey();
        if (mine !== round)
            return;
        tellShell(volumes = found);
        draw();
    } catch (error) {
        if (mine !== round)
            return;
        volumes = null;
        drawnFor = "";
        fill(jobs);
        update(spokenStanding, null);
        update(page, trouble(error));
    }
    timer = setTimeout(refresh, SECOND * (cockpit.hidden ? 60 : volumes?.some(({ job }) => job?.running) ? 1 : 5));
}

/** Cockpit's shell keeps the choice of light or dark in the browser's storage. */
function followTheme(): void {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const apply = () => {
        const style = localStorage.getItem("shell:style") ?? "auto";
        document.documentElement.classList.toggle("dark", style === "dark" || (style === "auto" && system.matches));
    };
    system.addEventListener("change", apply);
    addEventListener("storage", apply);
    apply();
}

followTheme();
fill(document.body, html("header", {}, html("h1", {}, "Redoubt"), navigation), html("main", { class: "stack" }, jobs, page),
    spoken, spokenStanding);
addEventListener("hashchange", () => {
    const inTabs = navigation.contains(document.activeElement);
    drawnFor = "";
    draw();
    if (!inTabs)
        page.focus({ preventScroll: true });
    scrollTo(0, 0);
});
addEventListener("redoubt-change", async () => {
    await refresh();
    // What was pressed may be gone, and a job's progress is at the top.
    if (!document.querySelector("dialog") && (jobs.hasChildNodes() || document.activeElement === document.body)) {
        (jobs.hasChildNodes() ? jobs : page).focus();
        scrollTo(0, 0);
    }
});
cockpit.onvisibilitychange = () => cockpit.hidden || refresh();
void refresh();
