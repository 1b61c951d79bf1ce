import { startBlocks } from "./blocks.js";
import { setFilter } from "./data.js";
import { startFlame } from "./flame.js";
import { startOverview } from "./overview.js";
import { startSegments } from "./segments.js";
import { startTimeline } from "./timeline.js";

startOverview();
startTimeline();
startFlame();
startSegments();
startBlocks();
setFilter({});
