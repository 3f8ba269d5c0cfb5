// Where every page begins.

import { letChoose, showChanges } from "./choosing.js";
import { followDiff, letSwitchDiffs } from "./diff.js";
import { keepDrafts, restoreDrafts } from "./drafts.js";
import { checkServer, refresh, repeat } from "./live.js";
import { readLog } from "./log.js";
import { openAtFailures } from "./place.js";
import { countRemarks, letRemark } from "./remarks.js";
import { steer } from "./steering.js";

function furnish() {
  restoreDrafts();
  followDiff();
  countRemarks();
  openAtFailures();
  showChanges();
}

document.addEventListener("refreshed", furnish);
document.addEventListener("toggle", openAtFailures, true);
for (const map of document.querySelectorAll(".sideways")) {
  map.scrollLeft = map.dataset.middle - map.clientWidth / 2;
}
const oldAddress = document.getElementById("old-address");
oldAddress.hidden = !window.cameByAnOldAddress; // enter.js knows
oldAddress.addEventListener("click", () => (oldAddress.hidden = true));
furnish();
for (const listen of [steer, keepDrafts, letChoose, letRemark, letSwitchDiffs]) listen();
if (performance.getEntriesByType("navigation")[0].type === "navigate") document.querySelector(":target")?.scrollIntoView();
for (const work of [checkServer, readLog]) work().catch(() => {});
for (const work of [checkServer, readLog, refresh]) repeat(work);
