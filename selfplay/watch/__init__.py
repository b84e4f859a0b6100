"""The live page: a show that can be played, rewound and meddled with, and its controls."""
