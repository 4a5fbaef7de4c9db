// SPDX-License-Identifier: BSD-3-Clause
// Change over time as bars. Each bar sums the snapshots of its stretch, so there are never many.
import { Content, fill, html, icon, svg } from "./elements.js";
import { DAY, HOUR, MINUTE, SECOND, counted, localTime, size, timeFormat } from "./phrases.js";
import { Snapshot } from "./reports.js";
import { meaningOf } from "./verdicts.js";

const HEIGHT = 240, TOP = 44, BASE = 190, LEFT = 56, RIGHT = 8, SLOT = 16, TICK_ROOM = 84;
const SHORTEST = 10 * SECOND;
const STEPS = [SECOND, 5 * SECOND, 15 * SECOND, 30 * SECOND, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 30 * DAY, 91 * DAY, 365 * DAY];

const asSecond = timeFormat({ hour: "numeric", minute: "2-digit", second: "2-digit" });
const asMinute = timeFormat({ hour: "numeric", minute: "2-digit" });
const asDay = timeFormat({ month: "short", day: "numeric" });
const asMonth = timeFormat({ year: "numeric", month: "short" });

interface Bar {
    count: number;
    bytes: number;
    locked: boolean;
    notable: Snapshot; // the gravest, and of those the largest
}

function outranks(one: Snapshot, other: Snapshot): boolean {
    return (meaningOf(one).gravity - meaningOf(other).gravity || one.changed_bytes - other.changed_bytes) > 0;
}

/** Round local times, with their labels. */
function ticks(from: number, to: number, most: number): [number, string][] {
    const step = STEPS.find(length => (to - from) / length <= most) ?? (to - from) / most;
    const zone = (time: number) => new Date(time).getTimezoneOffset() * MINUTE;
    const found: [number, string][] = [];
    for (let local = Math.ceil((from - zone(from)) / step) * step; local + zone(local) <= to; local += step) {
        const time = local + zone(local + zone(local));
        const format = step > 30 * DAY ? asMonth : local % DAY === 0 ? asDay : step < MINUTE ? asSecond : asMinute;
        found.push([time, format(time)]);
    }
    return found;
}

export class Chart {
    /** A slider is what a screen reader knows that steps through values by the arrow keys. */
    readonly element = html("div", { class: "chart", role: "slider", tabindex: 0, "aria-valuemin": 1,
        "aria-label": "Snapshots. The arrow keys choose one, and plus and minus zoom." });
    readonly caption = html("p", { class: "muted" });
    private readonly earliest: number;
    private readonly latest: number;
    private from = 0;
    private to = 0;

    constructor(
        private readonly snapshots: Snapshot[],
        private readonly alarms: number[],
        private chosen: Snapshot,
        private readonly onChoice: (snapshot: Snapshot) => void,
    ) {
        const first = snapshots.reduce((time, { time_ms }) => Math.min(time, time_ms), Infinity);
        const last = snapshots.reduce((time, { time_ms }) => Math.max(time, time_ms), Date.now());
        const margin = Math.max((last - first) / 40, SHORTEST / 2);
        this.from = this.earliest = first - margin;
        this.to = this.latest = last + margin;
        this.element.onkeydown = event => this.press(event);
        new ResizeObserver(() => this.draw()).observe(this.element);
    }

    showLast(span: number): void {
        this.show(Infinity, span);
    }

    /** Around the chosen snapshot, if that is in sight. */
    zoom(factor: number): void {
        this.show(this.shows(this.chosen.time_ms) ? this.chosen.time_ms : (this.from + this.to) / 2, (this.to - this.from) * factor);
    }

    pan(spans: number): void {
        this.show((this.from + this.to) / 2 + spans * (this.to - this.from), this.to - this.from);
    }

    step(count: number): void {
        const index = Math.min(Math.max(this.snapshots.indexOf(this.chosen) + count, 0), this.snapshots.length - 1);
        this.choose(this.snapshots[index] ?? this.chosen);
    }

    private shows(time: number): boolean {
        return time >= this.from && time < this.to;
    }

    private show(middle: number, wanted: number): void {
        const span = Math.min(Math.max(wanted, SHORTEST), this.latest - this.earliest);
        this.from = Math.min(Math.max(middle - span / 2, this.earliest), this.latest - span);
        this.to = this.from + span;
        this.draw();
    }

    private choose(snapshot: Snapshot, span = this.to - this.from): void {
        const stays = this.shows(snapshot.time_ms) && span === this.to - this.from;
        this.chosen = snapshot;
        this.show(stays ? (this.from + this.to) / 2 : snapshot.time_ms, span);
        this.onChoice(snapshot);
    }

    private press(event: KeyboardEvent): void {
        const steps: Record<string, number> = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
            PageDown: -20, PageUp: 20, Home: -Infinity, End: Infinity };
        const zooms: Record<string, number> = { "+": 1 / 4, "=": 1 / 4, "-": 4 };
        const count = steps[event.key], factor = zooms[event.key];
        if (event.ctrlKey || event.metaKey || event.altKey || !(count || factor))
            return;
        event.preventDefault();
        if (count)
            this.step(count);
        if (factor)
            this.zoom(factor);
    }

    private bars(slotOf: (time: number) => number): Map<number, Bar> {
        const bars = new Map<number, Bar>();
        for (const snapshot of this.snapshots.filter(({ time_ms }) => this.shows(time_ms))) {
            const bar = bars.get(slotOf(snapshot.time_ms));
            bars.set(slotOf(snapshot.time_ms), {
                count: (bar?.count ?? 0) + 1,
                bytes: (bar?.bytes ?? 0) + snapshot.changed_bytes,
                locked: Boolean(bar?.locked || snapshot.locked_until),
                notable: bar && !outranks(snapshot, bar.notable) ? bar.notable : snapshot,
            });
        }
        return bars;
    }

    private drawBar({ count, bytes, locked, notable }: Bar, x: number, most: number, chosen: boolean): SVGElement {
        const { tone, gravity, words } = meaningOf(notable);
        const height = Math.max(3, (BASE - TOP) * bytes / most), badge = { x: x + 1, width: SLOT - 2, height: SLOT - 2 };
        const element = svg("g", { class: `bar ${gravity ? tone : "calm"}${chosen ? " chosen" : ""}` },
            svg("title", {}, `${localTime(notable.time_ms)}: ${counted(count, "snapshot")}, ${size(bytes)} changed. ${words}.`),
            svg("rect", { class: "slot", x, y: TOP - 20, width: SLOT, height: BASE - TOP + 40, rx: 3 }),
            svg("rect", { class: "amount", x: x + 3, y: BASE - height, width: SLOT - 6, height }),
            gravity > 0 && icon(tone, { ...badge, y: BASE - height - SLOT - 1 }),
            locked && icon("lock", { ...badge, y: BASE + 4 }));
        element.onclick = () => this.choose(notable, count > 1 ? (this.to - this.from) / 8 : undefined);
        return element;
    }

    private drawAxes(width: number, xOf: (time: number) => number, most: number): Content {
        return [
            [0, 0.5, 1].map(share => [
                svg("path", { class: "grid", d: `M${LEFT} ${BASE - share * (BASE - TOP)}H${width - RIGHT}` }),
                svg("text", { x: LEFT - 6, y: BASE - share * (BASE - TOP) + 4, "text-anchor": "end" }, share ? size(most * share) : "0")]),
            ticks(this.from, this.to, (width - LEFT) / TICK_ROOM).filter(([time]) => xOf(time) < width - TICK_ROOM / 3)
                .map(([time, label]) => [
                    svg("path", { class: "grid", d: `M${xOf(time)} ${TOP}V${BASE + 26}` }),
                    svg("text", { x: xOf(time), y: HEIGHT - 10, "text-anchor": "middle" }, label)]),
        ];
    }

    private drawAlarms(width: number, xOf: (time: number) => number): Content {
        return this.alarms.filter(time => this.shows(time)).map(xOf).map((x, i, all) => [
            svg("path", { class: "alarm", d: `M${x} 18V${BASE}` }),
            x - (all[i - 1] ?? -Infinity) > 44 &&
                svg("text", { class: "alarm", x: Math.min(x, width - 22), y: 13, "text-anchor": "middle" }, "Alarm")]);
    }

    draw(): void {
        const width = this.element.clientWidth, slots = Math.floor((width - LEFT - RIGHT) / SLOT);
        if (slots < 1)
            return;
        const share = (time: number) => (time - this.from) / (this.to - this.from);
        const xOf = (time: number) => LEFT + share(time) * slots * SLOT;
        const slotOf = (time: number) => Math.floor(share(time) * slots);
        const bars = [...this.bars(slotOf)];
        const most = 2 ** Math.ceil(Math.log2(Math.max(4096, ...bars.map(([, { bytes }]) => bytes))));
        fill(this.element, svg("svg", { width, height: HEIGHT, "aria-hidden": "true" },
            this.drawAxes(width, xOf, most), this.drawAlarms(width, xOf),
            bars.map(([slot, bar]) => this.drawBar(bar, LEFT + slot * SLOT, most, slot === slotOf(this.chosen.time_ms))),
            !bars.length && svg("text", { x: (LEFT + width) / 2, y: BASE / 2, "text-anchor": "middle" }, "No snapshots in this period")));
        fill(this.caption, `${localTime(this.from)} to ${localTime(this.to)}`);
        this.element.setAttribute("aria-valuemax", String(this.snapshots.length));
        this.element.setAttribute("aria-valuenow", String(this.snapshots.indexOf(this.chosen) + 1));
        this.element.setAttribute("aria-valuetext",
            `${localTime(this.chosen.time_ms)}, ${size(this.chosen.changed_bytes)} changed. ${meaningOf(this.chosen).words}.`);
    }
}
