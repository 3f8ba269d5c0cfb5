// Where every page begins.

import { letChoose, showChanges } from "./choosing.js";
import { followDiff } from "./diff.js";
import { checkServer, refresh, repeat } from "./live.js";
import { readLog } from "./log.js";
import { countRemarks, letRemark } from "./remarks.js";
import { restoreDrafts, steer } from "./steering.js";

function furnish() {
  restoreDrafts();
  followDiff();
  countRemarks();
  if (document.documentElement.classList.contains("may-act")) showChanges();
}

document.addEventListener("refreshed", furnish);
for (const map of document.querySelectorAll(".sideways")) {
  map.scrollLeft = map.dataset.middle - map.clientWidth / 2;
}
furnish();
steer();
letChoose();
letRemark();
for (const work of [checkServer, readLog]) work().catch(() => {});
for (const work of [checkServer, readLog, refresh]) repeat(work);
