// The report's data, as data.py writes it.

const report = JSON.parse(byId("index").textContent);
const paired = report.runs.length > 1;
const letterOf = (number) => "AB"[number];
const runBadge = (number) => paired && make(`span.badge.run-${number}`, letterOf(number));
const tellsFamiliarity = (number) => report.images[0].familiarity[number] !== null;

/** An image's photo, boxes and attention. They are parsed on demand, so long reports open quickly. */
const detailsOf = (place) => JSON.parse(byId(`image-${place}`).textContent);

/** A group's weights for the word at `position`, or their mean over the caption for null. */
function weightsAt(group, position) {
  if (position !== null) return group.weights[position];
  return group.names.map((_, item) => sum(group.weights.map((row) => row[item])) / group.weights.length);
}

/** The sum of those weights. It is stored, since many small weights each round to nothing. */
const shareAt = (group, position) => (position === null ? sum(group.shares) / group.shares.length : group.shares[position]);

/** Whether the groups divide one distribution between them, rather than each having its own. */
function groupsCompete(reading) {
  const groups = reading.attention;
  return groups.length > 1 && sum(groups.map((group) => group.shares[0])) < 1500;
}

/** False for regions of which none has a name, if all attention is theirs anyway. */
const saysSomething = (reading, group) => group.over === "items" || groupsCompete(reading) || group.regions.flat().length > 0;

/** The groups that divide one distribution with `group`, itself among them. */
const rivalsOf = (reading, group) => (groupsCompete(reading) ? reading.attention : [group]);

/** One scale for all words, and for all groups that compete, so that sizes can be compared. */
const scaleOf = (reading, group) => largest(rivalsOf(reading, group).flatMap((rival) => rival.weights.flat())) || 1;
