import { startBlocks } from "./blocks.js";
import { setFilter } from "./data.js";
import { startFlame } from "./flame.js";
import { startOverview } from "./overview.js";
import { startSegments } from "./segments.js";

startOverview();
startFlame();
startSegments();
startBlocks();
setFilter({});
