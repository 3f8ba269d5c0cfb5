// Keeps the person's place while the page changes around them.

const SETTLING_MS = 900; // about as long as it takes to see a change, and hold back a click
const CONTROLS = "main :is(form[data-action] button, [data-lands])";
const LANDMARKS = "main :is(.text, #log, .lines > div, li[id], h2, [id^=steer-])";
const settling = new WeakMap();
const opened = new WeakSet();

const topOf = (element) => element.getBoundingClientRect().top;

function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && bottom > 0 && top < innerHeight;
}

// What the person is looking at, the likeliest first. What sticks to the screen says nothing of it.
function anchors() {
  const selected = getSelection().isCollapsed ? null : getSelection().anchorNode?.parentElement;
  const typedIn = document.activeElement.matches("textarea, input:not([type=checkbox])") ? document.activeElement : null;
  const heights = scrollY ? [0.3, 0.5, 0.7, 0.15] : [];
  const seen = heights.map((share) => document.elementFromPoint(innerWidth * 0.4, innerHeight * share)?.closest(LANDMARKS));
  const side = document.getElementById("side");
  const sticks = (element) => side?.contains(element) && getComputedStyle(side).position === "sticky";
  const target = scrollY ? document.querySelector(":target") : null;
  return [typedIn, selected?.closest(".text, #log") ?? selected, target, ...seen].filter((each) => each && isInView(each) && !sticks(each));
}

// Where a control is, and what it would act on.
function stateOf(control) {
  const { x, y } = control.getBoundingClientRect();
  return { x, y, acts: `${control.form?.elements.stamp?.value} ${control.dataset.with} ${control.textContent}` };
}

function holdBack(control) {
  control.ariaDisabled = "true";
  clearTimeout(settling.get(control));
  settling.set(control, setTimeout(() => (control.ariaDisabled = null), SETTLING_MS));
}

export function steadily(change) {
  const controls = () => [...document.querySelectorAll(CONTROLS)];
  const before = new Map(controls().map((each) => [each, stateOf(each)]));
  const places = anchors().map((each) => [each, topOf(each)]);
  const focused = document.activeElement;
  change();
  // A field that moves to another part of the page loses the focus, but not its caret.
  if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  const [anchor, top] = places.find(([each]) => each.getClientRects().length) ?? [];
  if (anchor) scrollBy(0, topOf(anchor) - top);
  for (const control of controls()) {
    const [was, is] = [before.get(control), stateOf(control)];
    if (!was || was.acts !== is.acts || Math.hypot(was.x - is.x, was.y - is.y) > 4) holdBack(control);
  }
}

// A click that was aimed before the control came there. A key is aimed at the control itself.
export function isMisaimed(click) {
  const control = click.target.closest("label")?.control ?? click.target.closest(CONTROLS);
  return click.detail > 0 && control?.ariaDisabled === "true";
}

// Once for each text, when it is first shown.
export function openAtFailures() {
  for (const mark of document.querySelectorAll("details[open] > .text mark")) {
    const box = mark.closest(".text");
    if (opened.has(box)) continue;
    opened.add(box);
    box.scrollTop = mark.matches(".end") ? box.scrollHeight : topOf(mark) - topOf(box) - 40;
  }
}
