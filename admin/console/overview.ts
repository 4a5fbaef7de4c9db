// SPDX-License-Identifier: BSD-3-Clause
// The first view: each volume's standing, and the facts behind it.
import { banList, downloadReport, sendTest, takeSnapshot } from "./chores.js";
import { Content, aside, banner, button, buttons, card, commandBox, html, marked, paragraph, quoted } from "./elements.js";
import { Volume, isOpen } from "./machine.js";
import { DAY, counted, duration, localTime, size } from "./phrases.js";
import { Replica, Status } from "./reports.js";
import { obstacle, routesOf, standingBanner, standingOf } from "./standing.js";

const FEW_DAYS = 30;

function space({ used_bytes, room_bytes, days_left, full }: Status): Content {
    const forecast = full ? marked("danger", "Full")
        : days_left === null ? aside("No sign of filling up")
            : days_left < FEW_DAYS ? marked("warning", `Full in ${days_left ? counted(days_left, "day") : "under a day"}`)
                : aside(`About ${counted(days_left, "day")} left at this rate`);
    return [paragraph(`${size(room_bytes)} free`),
        html("progress", { value: used_bytes, max: used_bytes + room_bytes, "aria-label": "Space used" }),
        aside(`${size(used_bytes)} used`), forecast];
}

function lastSnapshot(status: Status): Content {
    if (!status.snapshots)
        return marked("warning", "None yet");
    return [paragraph(`${duration(status.snapshot_age_ms)} ago`.replace(/^l/, "L")),
        status.head?.changed_bytes === 0 && status.snapshot_age_ms > DAY / 24 && aside("Nothing has changed since"),
        aside(`${status.snapshots.toLocaleString()} kept, ${status.locked_snapshots.toLocaleString()} locked`)];
}

const REPLICA_STATES: Record<string, string> = {
    ok: "Up to date", behind: "Behind", failing: "Failing", empty: "Has no copy yet", resting: "Not in use just now",
};

function replica({ destination, state, warning, age_ms, same_filesystem }: Replica): Content {
    const words = same_filesystem ? "On the same disk, so no protection" : REPLICA_STATES[state] ?? state;
    return html("div", {},
        marked(warning || same_filesystem ? "warning" : state === "ok" ? "good" : "info", words),
        aside(quoted(destination)), age_ms !== null && aside(`Its newest copy is ${duration(age_ms)} old`));
}

function restoreTest({ restore_tests: tests }: Status): Content {
    const when = tests?.last && aside(localTime(tests.last));
    return tests?.failed ? [marked("danger", "Failed"), when]
        : tests?.overdue ? [marked("warning", "Overdue"), when]
            : when ? [marked("good", "Passed"), when] : marked("info", "None yet");
}

function notifications(status: Status): Content {
    if (!status.snapshotter || status.snapshotter.lapsed)
        return marked("warning", "None can be sent just now");
    return routesOf(status).length === 0 ? marked("warning", "Nobody is told")
        : routesOf(status).map(({ name, error }) =>
            html("div", {}, marked(error ? "danger" : "good", error ? "Not getting through" : "No failures"), aside(quoted(name))));
}

function facts(status: Status): HTMLElement {
    const fact = (term: string, value: Content) => html("div", {}, html("dt", {}, term), html("dd", {}, value));
    return html("dl", { class: "facts" },
        fact("Space", space(status)),
        fact("Last snapshot", lastSnapshot(status)),
        !status.replica && [
            fact("Replicas", status.replicas.length ? status.replicas.map(replica) : marked("warning", "None")),
            fact("Last restore test", restoreTest(status)),
            fact("Notifications", notifications(status)),
        ]);
}

function volumeCard(volume: Volume): HTMLElement {
    const name = volume.name;
    return card(quoted(name), standingBanner(standingOf(volume)),
        isOpen(volume) && facts(volume.status),
        banList(volume),
        isOpen(volume) && buttons(
            !obstacle(volume) && [
                button("Take a snapshot", () => takeSnapshot(volume), "secondary", name),
                button("Send a test message", () => sendTest(volume), "secondary", name),
            ],
            button("Download the report", () => downloadReport(volume), "secondary", name)));
}

export function overview(volumes: Volume[]): Content {
    if (!volumes.length)
        return banner("info", "Nothing is protected yet: this machine has no volume.",
            paragraph("Run this in the terminal. It asks what it needs to know, and makes a protected share."),
            commandBox(["redoubt", "setup", "office"]));
    return volumes.map(volumeCard);
}
