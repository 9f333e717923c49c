// Uses the viewer as a person would, and tells the page around it what it saw.
async function probe() {
  await unpacked;
  const seen = {};
  const captionOf = view => view.figure.querySelector("figcaption").textContent;
  const press = key => { document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true})); draw(); };
  // The point of the window over a place in the unzoomed view, which is 200 mm wide.
  function over(view, xMm, yMm, heightMm = 160) {
    const box = view.canvas.getBoundingClientRect(), scale = Math.min(box.width / 200, box.height / heightMm);
    return {clientX: box.left + box.width / 2 + (xMm - 100) * scale, clientY: box.top + box.height / 2 + (yMm - heightMm / 2) * scale};
  }
  function pointer(view, type, point, pointerId = 1) {
    view.canvas.dispatchEvent(new PointerEvent(type, {...point, pointerId}));
    draw();
  }
  function read(view, point) {
    pointer(view, "pointermove", point);
    return document.querySelector("output").textContent;
  }
  function colour(view, {clientX, clientY}) {
    const box = view.canvas.getBoundingClientRect();
    return [...view.canvas.getContext("2d").getImageData(clientX - box.left, clientY - box.top, 1, 1).data.slice(0, 3)];
  }
  let clock = 0;
  function wheel(deltas, everyMs, more = {}) {
    const before = axial.position;
    clock += 1000;
    for (const deltaY of deltas) {
      const event = new WheelEvent("wheel", {deltaY, cancelable: true, ...more});
      axial.canvas.dispatchEvent(Object.defineProperty(event, "timeStamp", {value: clock += everyMs}));
    }
    draw();
    return axial.position - before;
  }
  for (const view of views) view.canvas.setPointerCapture = () => {};  // made-up pointers cannot be captured

  draw();
  const bottom = selector => document.querySelector(selector).getBoundingClientRect().bottom;
  seen.scrolled = scrollY;
  seen.onFirstScreen = [".caution", "#axial", "#readout", "#legend"].every(selector => bottom(selector) <= innerHeight);
  seen.overflows = document.documentElement.scrollWidth > document.documentElement.clientWidth;
  seen.caption = captionOf(axial);
  seen.swatches = [...document.querySelectorAll("#legend .swatch")].map(swatch => swatch.style.backgroundColor);

  const places = [[60, 60], [140, 100], [60, 100], [140, 60], [100, 80]].map(([x, y]) => over(axial, x, y));
  const colours = () => places.map(point => colour(axial, point));
  seen.readouts = places.map(point => read(axial, point));
  seen.colours = colours();
  seen.rightMarkIsLeft = document.querySelector(".mark.right").getBoundingClientRect().right < places[0].clientX;
  press("e");
  seen.withEmphysema = colours();
  press("e"); press("m"); press("m"); press("w");
  seen.mediastinal = colours();
  form.elements.window.value = "lung";  // as Back restores a form: without an input event
  form.elements.patterns.value = "fill";
  dispatchEvent(new PageTransitionEvent("pageshow"));
  seen.afterBack = colours();

  wheel([-25, -25, -25], 16, {ctrlKey: true, ...places[0]});
  seen.zoomed = [captionOf(axial).split(" · ").at(-1), read(axial, places[0])];
  const before = axial.mmAt(places[0]), dragged = {...places[0], clientX: places[0].clientX - 50};
  pointer(axial, "pointerdown", places[0]); pointer(axial, "pointermove", dragged); pointer(axial, "pointerup", dragged);
  seen.panErrorMm = Math.abs(axial.mmAt(dragged).x - before.x);
  document.getElementById("zoom-fit").click();
  pointer(axial, "pointerdown", over(axial, 90, 80)); pointer(axial, "pointerdown", over(axial, 110, 80), 2);
  pointer(axial, "pointermove", over(axial, 150, 80), 2);
  pointer(axial, "pointerup", over(axial, 90, 80)); pointer(axial, "pointerup", over(axial, 150, 80), 2);
  seen.pinched = captionOf(axial).split(" · ").at(-1);
  document.getElementById("zoom-fit").click();
  draw();

  if (coronal) {
    pointer(axial, "pointerdown", places[0]); pointer(axial, "pointerup", places[0]);
    const heightMm = scan.edgesMm.at(-1);
    seen.coronalHeightMm = heightMm;
    seen.coronal = [1, 33, 37, 63, 67].map(yMm => read(coronal, over(coronal, 60, yMm, heightMm)));
    axial.slider.value = 0;
    seen.swipe = wheel(Array.from({length: 75}, (_, i) => 150 * 0.95 ** i), 16);
    axial.slider.value = 0;
    seen.notches = wheel([120, 53, 4], 120);
    axial.slider.value = axial.slider.max;
    press("ArrowUp"); press("ArrowDown"); press("ArrowDown");
    seen.last = [captionOf(axial), read(axial, places[2])];
  }
  return seen;
}
probe().then(seen => parent.postMessage([name, seen], "*"), error => parent.postMessage([name, String(error)], "*"));
