"use strict";
// Draws the page of a tag graph. It shows either the overview or one tag's neighbours, never the whole graph.
//
// A tag is known by its number, which is its place in these lists of `data`:
//   tags, counts, community       its name, its number of articles, and its community (negative for none)
//   precedes, follows, similar    its neighbours, as [tag, weight, tag, weight, ...]; a cosine is in hundredths
//   articles                      the articles that it weighs most in, as places in `data.titles`
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const TAGS_PER_COMMUNITY = 16;
const TAGS_IN_COMMUNITY_NAME = 3;
const MOST_MATCHES = 20;
const LABEL_COLUMNS = 26;
const LAST_NARROW_LETTER = "\u2e7f"; // Later letters, such as Chinese ones, take two columns.
const GOLDEN_ANGLE = 137.5; // Hues that are this far apart stay distinct for many steps.
const FIRST_HUE = 210;

// Where the neighbours go, in the picture's units. The chosen tag is at (0, 0).
const SIDE_X = 320;
const SIDE_SPACING = 34;
const ARROW_AT = 0.7; // of the way from the chosen tag to its neighbour
const SIMILAR_COLUMNS = [-0.5, 0.5, -1.5, 1.5];
const SIMILAR_SPACING = 215;
const INNER_SIMILAR_Y = 225;
const OUTER_SIMILAR_Y = 185;

// For each community, its commonest tags.
const members = [];
data.community.forEach((community, tag) => {
  if (community < 0) return;
  members[community] ??= [];
  if (members[community].length < TAGS_PER_COMMUNITY) members[community].push(tag);
});

function counted(number, noun) {
  const plural = number === 1 ? "" : "s";
  return `${number.toLocaleString("en")} ${noun}${plural}`;
}

function colourOf(community) {
  if (community < 0) return "#9aa3b0";
  const hue = (FIRST_HUE + community * GOLDEN_ANGLE) % 360;
  const lightness = community % 3 === 0 ? 55 : 42;
  return `hsl(${hue} 62% ${lightness}%)`;
}

function shortened(text) {
  let columns = 0;
  let start = "";
  for (const letter of text) {
    columns += letter > LAST_NARROW_LETTER ? 2 : 1;
    if (columns > LABEL_COLUMNS) return `${start}…`;
    start += letter;
  }
  return text;
}

// Making elements. A child that is a string becomes text, and never markup.

function html(name, ...children) {
  const element = document.createElement(name);
  element.append(...children);
  return element;
}

function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

function link(tag, text = data.tags[tag]) {
  const element = html("a", text);
  element.className = "tag";
  element.href = `#${tag}`;
  element.title = counted(data.counts[tag], "article");
  return element;
}

function linkWithDot(tag, text = data.tags[tag]) {
  const dot = html("span");
  dot.className = "dot";
  dot.style.background = colourOf(data.community[tag]);
  const element = link(tag, text);
  element.prepend(dot);
  return element;
}

// One tag and its neighbours.

function neighboursOf(centre, relation) {
  const numbers = data[relation][centre];
  const neighbours = [];
  for (let place = 0; place < numbers.length; place += 2) {
    neighbours.push({ tag: numbers[place], weight: numbers[place + 1] });
  }
  return neighbours;
}

function tagNode(tag, x, y, labelSide, weightText = "") {
  const radius = 4 + 1.2 * Math.log2(data.counts[tag]);
  const labelPlaces = {
    left: { x: x - radius - 5, y: y + 5, "text-anchor": "end" },
    right: { x: x + radius + 5, y: y + 5, "text-anchor": "start" },
    above: { x, y: y - radius - 7, "text-anchor": "middle" },
    below: { x, y: y + radius + 17, "text-anchor": "middle" },
  };
  const weight = svg("tspan", { class: "weight" }, ` ${weightText}`);
  const label = svg("text", labelPlaces[labelSide], shortened(data.tags[tag]), weight);
  const tooltip = svg("title", {}, `${data.tags[tag]}: ${counted(data.counts[tag], "article")}`);
  const circle = svg("circle", { cx: x, cy: y, r: radius, fill: colourOf(data.community[tag]) });
  return svg("a", { href: `#${tag}` }, tooltip, circle, label);
}

// The tags that precede the centre go on its left, and those that follow it on its right.
function drawSide(centre, side) {
  const onLeft = side === "left";
  const neighbours = neighboursOf(centre, onLeft ? "precedes" : "follows");
  const middlePlace = (neighbours.length - 1) / 2;
  return neighbours.map(({ tag, weight }, place) => {
    const x = onLeft ? -SIDE_X : SIDE_X;
    const y = SIDE_SPACING * (place - middlePlace);
    const arrowPoint = `${ARROW_AT * x} ${ARROW_AT * y}`;
    const line = svg("path", {
      d: onLeft ? `M${x} ${y}L${arrowPoint}L0 0` : `M0 0L${arrowPoint}L${x} ${y}`,
      stroke: "#b4bbc6",
      fill: "none",
      "stroke-width": 1 + Math.log2(weight) / 2,
      "marker-mid": "url(#arrow)",
    });
    return { tag, line, node: tagNode(tag, x, y, side, `×${weight}`) };
  });
}

// Similar tags go above and below the centre in turn.
function drawSimilar(centre) {
  return neighboursOf(centre, "similar").map(({ tag, weight }, place) => {
    const column = SIMILAR_COLUMNS[Math.floor(place / 2)];
    const isAbove = place % 2 === 0;
    const distance = Math.abs(column) < 1 ? INNER_SIMILAR_Y : OUTER_SIMILAR_Y;
    const x = SIMILAR_SPACING * column;
    const y = isAbove ? -distance : distance;
    const line = svg("path", { d: `M0 0L${x} ${y}`, stroke: "#7aa5d6", "stroke-dasharray": "5 4" });
    const cosine = (weight / 100).toFixed(2);
    return { tag, line, node: tagNode(tag, x, y, isAbove ? "above" : "below", cosine) };
  });
}

function arrowMarker() {
  const attributes = {
    id: "arrow",
    viewBox: "0 -4 8 8",
    markerWidth: 10,
    markerHeight: 10,
    markerUnits: "userSpaceOnUse",
    orient: "auto",
  };
  return svg("marker", attributes, svg("path", { d: "M0 -4L8 0L0 4z", fill: "#8b94a3" }));
}

function showTag(centre) {
  const neighbours = [...drawSide(centre, "left"), ...drawSide(centre, "right"), ...drawSimilar(centre)];
  const lines = neighbours.map((neighbour) => neighbour.line);
  const nodes = neighbours.map((neighbour) => neighbour.node);
  const centreNode = svg("g", { class: "centre" }, tagNode(centre, 0, 0, "above"));
  byId("picture").replaceChildren(arrowMarker(), ...lines, ...nodes, centreNode);
  showLegend([centre, ...neighbours.map((neighbour) => neighbour.tag)]);
  showArticles(centre);
}

// A community is named after its commonest tags, and links to the first of them.
function showLegend(tags) {
  const communities = new Set(tags.map((tag) => data.community[tag]).filter((community) => community >= 0));
  const links = [...communities].map((community) => {
    const commonest = members[community].slice(0, TAGS_IN_COMMUNITY_NAME);
    return linkWithDot(commonest[0], commonest.map((tag) => data.tags[tag]).join(", "));
  });
  byId("legend").replaceChildren(...links);
}

function showArticles(tag) {
  const articles = data.articles[tag];
  let heading = `${data.tags[tag]}: ${counted(data.counts[tag], "article")}`;
  if (articles.length !== data.counts[tag]) heading += `, of which it weighs most in these ${articles.length}`;
  byId("heading").textContent = heading;
  byId("titles").replaceChildren(...articles.map((article) => html("li", data.titles[article] || "(no title)")));
}

// The overview, the search, and moving between views.

function fillOverview() {
  let summary = counted(data.total, "tag");
  if (data.total > data.tags.length) {
    summary += `, of which this page has the commonest ${data.tags.length.toLocaleString("en")}`;
  }
  byId("summary").textContent = `${summary}.`;
  byId("rising-part").hidden = data.rising.length === 0;
  byId("rising").append(...data.rising.map((tag) => linkWithDot(tag)));
  members.forEach((tags, community) => byId("communities").append(communityCard(tags, community)));
}

// A commoner tag is written larger.
function communityCard(tags, community) {
  const highestCount = data.counts[tags[0]];
  const card = html("div");
  card.style.borderTopColor = colourOf(community);
  for (const tag of tags) {
    const element = link(tag);
    element.style.fontSize = `${0.8 + 0.55 * Math.sqrt(data.counts[tag] / highestCount)}rem`;
    card.append(element);
  }
  return card;
}

// The tags that contain `wanted`. An exact match comes first.
function matchingTags(wanted) {
  const exact = data.tags.indexOf(wanted);
  const matches = exact < 0 ? [] : [exact];
  for (let tag = 0; tag < data.tags.length && matches.length < MOST_MATCHES; tag++) {
    if (tag !== exact && data.tags[tag].includes(wanted)) matches.push(tag);
  }
  return matches;
}

function search() {
  const wanted = byId("search").value.normalize("NFKC").toLowerCase().trim();
  byId("found").replaceChildren();
  if (!wanted) return;
  const links = matchingTags(wanted).map((tag) => linkWithDot(tag));
  if (links.length === 0) byId("found").append("No tag has that.");
  byId("found").append(...links);
}

function openFirstMatchOnEnter(event) {
  if (event.key === "Enter") byId("found").querySelector("a")?.click();
}

// An address that ends in "#12" shows tag 12. Any other shows the overview.
function showAddressedView() {
  const tag = /^#\d+$/.test(location.hash) ? Number(location.hash.slice(1)) : -1;
  const isTag = tag in data.tags;
  byId("overview").hidden = isTag;
  byId("detail").hidden = !isTag;
  byId("search").value = "";
  byId("found").replaceChildren();
  if (isTag) showTag(tag);
}

fillOverview();
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", openFirstMatchOnEnter);
addEventListener("hashchange", showAddressedView);
showAddressedView();
