// The report's data, as data.py writes it.

const report = JSON.parse(byId("index").textContent);

/** An image's photo, boxes and attention. They are parsed on demand, so long reports open quickly. */
const detailsOf = (place) => JSON.parse(byId(`image-${place}`).textContent);

const groupOver = (reading, kind) => reading.attention.find((group) => group.over === kind);

/** A group's weights for the word at `position`, or their mean over the caption for null. */
function weightsAt(group, position) {
  if (position !== null) return group.weights[position];
  return group.names.map((_, item) => sum(group.weights.map((row) => row[item])) / group.weights.length);
}

/** Whether the groups divide one distribution between them, rather than each having its own. */
function groupsCompete(reading) {
  const groups = reading.attention;
  return groups.length > 1 && sum(groups.map((group) => sum(group.weights[0]))) < 1500;
}

const rivalsOf = (reading, group) => (groupsCompete(reading) ? reading.attention : [group]);

/** One scale for all words, and for all groups that compete, so that sizes can be compared. */
const scaleOf = (reading, group) => largest(rivalsOf(reading, group).flatMap((rival) => rival.weights.flat())) || 1;

/** The word that is being looked at, or null for the whole caption. Views follow it. */
class Cursor {
  #followers = [];
  position = null;

  follow(update) {
    this.#followers.push(update);
    update(this.position);
  }

  move(position) {
    this.position = position;
    for (const update of this.#followers) update(position);
  }
}
